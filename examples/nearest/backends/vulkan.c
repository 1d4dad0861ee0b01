#include <stdio.h>
#include <string.h>
#include <vulkan/vulkan.h>

#include "nearest.h"

#define INFO(type) .sType = VK_STRUCTURE_TYPE_##type##_INFO
#define TRY(call)                                    \
    do {                                             \
        VkResult result = (call);                    \
        if (result < 0) return explain(#call, result); \
    } while (0)

enum { MOST = 16, MOST_QUERIES = 65535 };

static const uint32_t shader[] =
#include "search.spv.inc"
    ;

static struct {
    VkPhysicalDeviceMemoryProperties memory;
    VkDevice device;
    VkQueue queue;
    VkPipelineLayout layout;
    VkPipeline pipeline;
    VkDescriptorSet set;
    VkCommandBuffer commands;
} gpu;

static const char *explain(const char *call, VkResult result) {
    static char message[256];
    snprintf(message, sizeof message, "%.*s failed (Vulkan error %d). Install a GPU driver with Vulkan.",
             (int)strcspn(call, "("), call, result);
    return message;
}

/* Memory that the host sees, on the GPU itself if there is such. */
static const char *allocate(VkBuffer buffer, VkDeviceMemory *memory) {
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(gpu.device, buffer, &needs);
    VkMemoryPropertyFlags shared = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    VkMemoryPropertyFlags wishes[] = {shared | VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, shared};
    for (int wish = 0; wish < 2; wish++)
        for (uint32_t type = 0; type < gpu.memory.memoryTypeCount; type++) {
            VkMemoryAllocateInfo info = {INFO(MEMORY_ALLOCATE), .allocationSize = needs.size, .memoryTypeIndex = type};
            int fits = needs.memoryTypeBits >> type & 1 && !(wishes[wish] & ~gpu.memory.memoryTypes[type].propertyFlags);
            if (fits && !vkAllocateMemory(gpu.device, &info, NULL, memory)) return NULL;
        }
    return "the GPU is out of memory. Use fewer rows.";
}

static const char *dispatch(const nearest_problem *p, VkBuffer buffer) {
    VkDescriptorBufferInfo whole = {buffer, 0, VK_WHOLE_SIZE};
    VkWriteDescriptorSet write = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET, .dstSet = gpu.set,
        .descriptorCount = 1, .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, .pBufferInfo = &whole};
    vkUpdateDescriptorSets(gpu.device, 1, &write, 0, NULL);
    uint32_t sizes[] = {p->row_count, p->query_count, p->dim / 2};
    VkMemoryBarrier to_host = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, VK_ACCESS_SHADER_WRITE_BIT, VK_ACCESS_HOST_READ_BIT};
    TRY(vkBeginCommandBuffer(gpu.commands, &(VkCommandBufferBeginInfo){INFO(COMMAND_BUFFER_BEGIN)}));
    vkCmdBindPipeline(gpu.commands, VK_PIPELINE_BIND_POINT_COMPUTE, gpu.pipeline);
    vkCmdBindDescriptorSets(gpu.commands, VK_PIPELINE_BIND_POINT_COMPUTE, gpu.layout, 0, 1, &gpu.set, 0, NULL);
    vkCmdPushConstants(gpu.commands, gpu.layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof sizes, sizes);
    vkCmdDispatch(gpu.commands, p->query_count, 1, 1);
    vkCmdPipelineBarrier(gpu.commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &to_host,
                         0, NULL, 0, NULL);
    TRY(vkEndCommandBuffer(gpu.commands));
    VkSubmitInfo submit = {INFO(SUBMIT), .commandBufferCount = 1, .pCommandBuffers = &gpu.commands};
    TRY(vkQueueSubmit(gpu.queue, 1, &submit, VK_NULL_HANDLE));
    TRY(vkQueueWaitIdle(gpu.queue));
    return NULL;
}

static const char *search_in(VkBuffer buffer, VkDeviceMemory memory, const nearest_problem *p, nearest_hit *hits) {
    size_t row_bytes = (size_t)p->row_count * p->dim * 2, query_bytes = (size_t)p->query_count * p->dim * 2;
    char *mapped;
    TRY(vkBindBufferMemory(gpu.device, buffer, memory, 0));
    TRY(vkMapMemory(gpu.device, memory, 0, VK_WHOLE_SIZE, 0, (void **)&mapped));
    memcpy(mapped, p->rows, row_bytes);
    memcpy(mapped + row_bytes, p->queries, query_bytes);
    const char *error = dispatch(p, buffer);
    memcpy(hits, mapped + row_bytes + query_bytes, p->query_count * sizeof *hits);
    return error;
}

static const char *search(const nearest_problem *p, nearest_hit *hits) {
    if (p->query_count > MOST_QUERIES) return "Vulkan takes 65535 queries at a time. Use fewer.";
    VkBufferCreateInfo info = {INFO(BUFFER_CREATE), .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT,
        .size = ((size_t)p->row_count + p->query_count) * p->dim * 2 + p->query_count * sizeof *hits};
    VkBuffer buffer;
    VkDeviceMemory memory = VK_NULL_HANDLE;
    TRY(vkCreateBuffer(gpu.device, &info, NULL, &buffer));
    const char *error = allocate(buffer, &memory);
    if (!error) error = search_in(buffer, memory, p, hits);
    vkDestroyBuffer(gpu.device, buffer, NULL);
    vkFreeMemory(gpu.device, memory, NULL);
    return error;
}

static const char *make_pipeline(void) {
    VkShaderModule module;
    VkDescriptorSetLayout set_layout;
    VkDescriptorPool pool;
    VkShaderModuleCreateInfo code = {INFO(SHADER_MODULE_CREATE), .codeSize = sizeof shader, .pCode = shader};
    TRY(vkCreateShaderModule(gpu.device, &code, NULL, &module));
    VkDescriptorSetLayoutBinding binding = {0, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT, NULL};
    VkDescriptorSetLayoutCreateInfo bindings = {INFO(DESCRIPTOR_SET_LAYOUT_CREATE), .bindingCount = 1, .pBindings = &binding};
    TRY(vkCreateDescriptorSetLayout(gpu.device, &bindings, NULL, &set_layout));
    VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0, 3 * sizeof(uint32_t)};
    VkPipelineLayoutCreateInfo layout = {INFO(PIPELINE_LAYOUT_CREATE), .setLayoutCount = 1, .pSetLayouts = &set_layout,
        .pushConstantRangeCount = 1, .pPushConstantRanges = &range};
    TRY(vkCreatePipelineLayout(gpu.device, &layout, NULL, &gpu.layout));
    VkComputePipelineCreateInfo pipeline = {INFO(COMPUTE_PIPELINE_CREATE), .layout = gpu.layout,
        .stage = {INFO(PIPELINE_SHADER_STAGE_CREATE), .stage = VK_SHADER_STAGE_COMPUTE_BIT, .module = module, .pName = "main"}};
    TRY(vkCreateComputePipelines(gpu.device, VK_NULL_HANDLE, 1, &pipeline, NULL, &gpu.pipeline));
    VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1};
    VkDescriptorPoolCreateInfo sizes = {INFO(DESCRIPTOR_POOL_CREATE), .maxSets = 1, .poolSizeCount = 1, .pPoolSizes = &size};
    TRY(vkCreateDescriptorPool(gpu.device, &sizes, NULL, &pool));
    VkDescriptorSetAllocateInfo set = {INFO(DESCRIPTOR_SET_ALLOCATE), .descriptorPool = pool, .descriptorSetCount = 1,
        .pSetLayouts = &set_layout};
    TRY(vkAllocateDescriptorSets(gpu.device, &set, &gpu.set));
    return NULL;
}

static const char *make_device(VkPhysicalDevice adapter) {
    VkQueueFamilyProperties families[MOST];
    uint32_t count = MOST, family = 0;
    vkGetPhysicalDeviceQueueFamilyProperties(adapter, &count, families);
    while (family + 1 < count && !(families[family].queueFlags & VK_QUEUE_COMPUTE_BIT)) family++;
    VkDeviceQueueCreateInfo queue = {INFO(DEVICE_QUEUE_CREATE), .queueFamilyIndex = family, .queueCount = 1,
        .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo info = {INFO(DEVICE_CREATE), .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue};
    TRY(vkCreateDevice(adapter, &info, NULL, &gpu.device));
    vkGetDeviceQueue(gpu.device, family, 0, &gpu.queue);
    VkCommandPoolCreateInfo pool = {INFO(COMMAND_POOL_CREATE), .queueFamilyIndex = family,
        .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT};
    VkCommandBufferAllocateInfo commands = {INFO(COMMAND_BUFFER_ALLOCATE), .commandBufferCount = 1};
    TRY(vkCreateCommandPool(gpu.device, &pool, NULL, &commands.commandPool));
    TRY(vkAllocateCommandBuffers(gpu.device, &commands, &gpu.commands));
    return make_pipeline();
}

NEAREST_EXPORT const char *nearest_backend_open(nearest_device *device) {
    VkInstance instance;
    VkPhysicalDevice adapters[MOST];
    VkPhysicalDeviceProperties properties;
    uint32_t count = MOST, chosen = 0;
    TRY(vkCreateInstance(&(VkInstanceCreateInfo){INFO(INSTANCE_CREATE)}, NULL, &instance));
    TRY(vkEnumeratePhysicalDevices(instance, &count, adapters));
    if (!count) return "Vulkan found no GPU. Install a GPU driver with Vulkan.";
    for (;; chosen++) { /* a software adapter only where there is nothing else */
        vkGetPhysicalDeviceProperties(adapters[chosen], &properties);
        if (properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU || chosen + 1 == count) break;
    }
    vkGetPhysicalDeviceMemoryProperties(adapters[chosen], &gpu.memory);
    snprintf(device->name, sizeof device->name, "%s", properties.deviceName);
    device->memory = gpu.memory.memoryHeaps[0].size;
    device->search = search;
    return make_device(adapters[chosen]);
}
